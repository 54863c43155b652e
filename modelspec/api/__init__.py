"""What users call: the classes of results/ joined to their displays in report/, and `fit` and `compare`."""
