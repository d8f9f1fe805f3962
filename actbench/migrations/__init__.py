"""All that only data from earlier releases needs."""
