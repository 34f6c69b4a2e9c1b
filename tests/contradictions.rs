//! Tables and files that contradict themselves, or that other writers spell in their own way.
