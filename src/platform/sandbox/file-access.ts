export { existingPath, inScratch } from './path-rules';
