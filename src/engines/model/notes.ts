export { GO_ON, noteFor } from './prompts';
