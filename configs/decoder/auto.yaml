name: auto # ranking after a ranking loss, else the first of mean, joint_mode, f_measure and argmax that the model supports
