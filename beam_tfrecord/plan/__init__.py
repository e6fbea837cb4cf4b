"""Job to Plan, on the driver: it reads listings, headers, footers and a few samples."""
