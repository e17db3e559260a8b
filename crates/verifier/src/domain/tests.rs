//! Properties of the scalar domain.
