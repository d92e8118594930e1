// The reference pages.
import type { Walks } from '../walk';

export const REFERENCE_WALKS: Walks = {};
