"""What is wrong with a collection: copies, bad pixels, off-topic images and unsound classes."""
