"""What models have cost, for `/usage` and the command line alike."""
