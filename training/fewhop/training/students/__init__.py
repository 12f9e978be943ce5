"""The fast models, each distilled from a teacher."""
