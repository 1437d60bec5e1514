"""What is kept on disk: model files, published models and run folders."""
