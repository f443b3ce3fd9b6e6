"""Records a check so that the provider can replay it, and replays it on a host."""
