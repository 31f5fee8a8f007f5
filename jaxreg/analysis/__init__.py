"""Questions put to a model, or to a way of fitting one."""
