"""`status`: whether what the checked-out commit says has arrived on the clusters."""
