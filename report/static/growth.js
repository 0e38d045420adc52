// How a collection grows.
