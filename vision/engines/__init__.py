"""The engines that run a network: OpenVINO and torch, in each precision."""
