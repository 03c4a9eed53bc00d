"""What watches a training: summaries, TensorBoard, evaluation, checkpoints and the like."""
