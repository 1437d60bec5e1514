"""Released classes whose meaning has changed, written on top of today's parts. Only `moved` leads here."""
