"""The soak test: three replicas on PostgreSQL, under racing clicks and every kind of fault."""
