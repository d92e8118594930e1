export { sandboxLimits } from './policy';
