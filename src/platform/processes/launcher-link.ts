export { launch, useLauncher } from './program';
