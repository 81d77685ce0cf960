"""The scikit-learn face of gpuboost."""
