"""Multiple imputation of covariates by chained equations, and data that were imputed elsewhere."""
