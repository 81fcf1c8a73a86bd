"""The review page: decisions about examples, and the model that follows them."""
