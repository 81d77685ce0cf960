"""Programs that use gpuboost as its users do."""
