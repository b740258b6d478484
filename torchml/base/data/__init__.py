"""Tables and targets as the estimators take them in: checked, on a device, and cut into rows."""
