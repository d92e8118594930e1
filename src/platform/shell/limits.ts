export { limitPassed } from './script';
