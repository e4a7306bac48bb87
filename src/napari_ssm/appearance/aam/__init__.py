"""Active appearance models (Cootes, Edwards and Taylor 2001), in 2D and 3D."""
