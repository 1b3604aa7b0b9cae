"""From fitted predictors to population risks and their decomposition."""
