"""Explains a model: SHAP values, their interactions, importances and partial dependence."""
