"""An algorithm puts a worker's parts together: its store, its collector, its batches and its learners."""
