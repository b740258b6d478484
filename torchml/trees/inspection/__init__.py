"""What a fitted tree model says about itself: importances, SHAP values and rules."""
