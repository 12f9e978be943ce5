"""The networks that students learn from: trained here, or brought by the user."""
