"""The life of one measurement: launch, attach, regions and ranks."""
