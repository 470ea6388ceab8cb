export { linkLocalPackages } from './packages.js';
