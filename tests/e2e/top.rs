//! `top` and `report active`.
