export { identify, isRunning, type ProcessIdentity, ps } from './process-table';
