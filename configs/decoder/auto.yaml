name: auto # the first of joint_mode, f_measure and argmax that the model supports
