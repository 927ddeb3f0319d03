"""The engines. Each turns an Estate into files, and none knows another."""
