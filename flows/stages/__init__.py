"""The stages that the flows are made of. Each runs on the driver, and may fan out tasks."""
