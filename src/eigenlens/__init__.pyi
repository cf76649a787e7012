from ._core.cautions import Caution as Caution
from ._core.errors import InputError as InputError
from ._core.errors import ModelFileError as ModelFileError
from ._core.errors import UnreadableImageError as UnreadableImageError
from ._core.parallel import on_cluster as on_cluster
from .datasets.find import find_images as find_images
from .features.pcanet.networks import PCANet as PCANet
from .features.pcanet.networks import QPCANet as QPCANet
from .heads.kernel_ridge import KernelRidgeClassifier as KernelRidgeClassifier
from .heads.svm import LinearSVMClassifier as LinearSVMClassifier
from .images.load import load_images as load_images
from .models.classifier import ImageClassifier as ImageClassifier
from .models.image_features import ImageFeatures as ImageFeatures
from .storage.model_file import load as load
from .storage.model_file import save as save
from .subspace.angles import principal_angles as principal_angles
from .subspace.clustering import LowRankSubspaceClustering as LowRankSubspaceClustering
from .subspace.forest import TransformForestClassifier as TransformForestClassifier
from .subspace.transform import LowRankTransform as LowRankTransform
from .subspace.tree import TransformTreeClassifier as TransformTreeClassifier
from .workflows.audit import audit_training as audit_training
from .workflows.describe import describe as describe
from .workflows.evaluate import evaluate as evaluate
from .workflows.features import export_features as export_features
from .workflows.predict import predict as predict
from .workflows.progress import show_progress as show_progress

__version__: str
