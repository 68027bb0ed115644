class Recorder:
    """An object sink that keeps what it is given. It is complete once the run is closed."""

    def __init__(self):
        self.rows = []
        self.status = None

    def log_metrics(self, metrics, step):
        self.rows.append((step, dict(metrics)))

    def finalize(self, status):
        self.status = status

    def series(self, name):
        return [(step, row[name]) for step, row in self.rows if name in row]
