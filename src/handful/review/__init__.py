"""A labelling session: decisions about examples, their history, and the model that follows them. No HTTP."""
