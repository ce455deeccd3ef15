type: Identity
