"""The tables and figures of the QPCANet paper (Zeng et al.), with two controls and MNIST."""
