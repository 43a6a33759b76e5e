"""Ridge regression of any target, with confounds unpenalised and the penalty chosen by GCV."""
