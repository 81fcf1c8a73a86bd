"""An image classifier from a handful of imperfect examples: it audits them and can say unknown."""
