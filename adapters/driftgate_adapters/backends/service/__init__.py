"""The `service` kind: releases on plain servers, and their database."""
