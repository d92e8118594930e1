export { discardSandboxIn, scratchIn } from './sandbox';
