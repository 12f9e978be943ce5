from fewhop.training.data.datasets.summary import Summary, summarise

__all__ = ["Summary", "summarise"]
