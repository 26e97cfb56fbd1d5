"""What a model's graph proves: affine forms, dependence and bounds."""
