export { modelOverrideSchema } from './profiles';
