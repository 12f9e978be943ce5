"""The `fewhop` command. A command imports training or the service only when it runs."""
