"""The named recipes, as shares of ingredients. It imports nothing, since ``--help`` lists them."""

RECIPES = {  # shares, of which those that suit the images are scaled to sum to 1
    "texture": {"texture": 0.4, "contrast": 0.2, "shapes": 0.35, "color": 0.05},
    "oriented": {
        "upright": 0.3,
        "upright-shapes": 0.35,
        "texture": 0.15,
        "contrast": 0.15,
        "color": 0.05,
    },
    "layout": {"layout": 0.4, "fine-layout": 0.6},
    "object": {"texture": 0.35, "contrast": 0.17, "shapes": 0.31, "pyramid": 0.12, "color": 0.05},
    "color": {"color": 1.0},
}
